"""`--update`: writes measured values into a case file."""
