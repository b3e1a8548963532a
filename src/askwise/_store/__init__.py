"""What a fit leaves behind, the file that holds it, and the migrations of older files."""
