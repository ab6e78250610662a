"""What lies between the runner and the cloud in the namespaces that `tests/sandbox/isolated` makes."""
