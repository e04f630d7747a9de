"""Each workload's state over time, in the tables of schema_2.sql."""
