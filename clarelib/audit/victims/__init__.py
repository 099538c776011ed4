"""The victims that people have: Python objects, and prompted models here or on a server."""
