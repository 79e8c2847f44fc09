"""`costcut check-port`: differential testing of a Python port against its R original."""
