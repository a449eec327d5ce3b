"""`shardcase compare`: ranks cases by whether they fit, and then by estimated step time."""
