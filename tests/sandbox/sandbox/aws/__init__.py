"""The AWS services, behind one front door."""
