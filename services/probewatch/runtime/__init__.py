"""What every service needs to run: health, metrics, retries, logs and a clean stop."""
