"""The operations of the command line and the Python API: run studies, apply models, write results."""
