"""Where work runs: devices, processes and progress bars."""
