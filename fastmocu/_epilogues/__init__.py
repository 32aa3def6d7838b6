"""What each criterion does with the products of one candidate and one target."""
