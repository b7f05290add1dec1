"""Networks that the backends share."""
