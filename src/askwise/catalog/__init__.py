"""What can be bought: items, prices, fees and conditions."""
