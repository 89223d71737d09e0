"""Stored results: HDF5, tables, export, comparison and the report."""
