"""Job descriptions, and what makes a recurring job safe to leave unattended."""
