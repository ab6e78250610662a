"""The real AWS CLI, loaded once and forked for each call, which saves most of a second a call."""
