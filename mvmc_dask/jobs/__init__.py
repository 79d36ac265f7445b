"""Job descriptions, and what makes a recurring job safe to leave unattended."""


class RejectedError(RuntimeError):
    """A guard or a threshold stopped the job. The last good result is still in place."""
