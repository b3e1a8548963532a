"""The respondent's page: interviews that the server conducts, and the database that keeps their answers."""
