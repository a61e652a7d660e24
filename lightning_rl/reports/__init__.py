"""Showing what a run has learned: tables, plots, animations and the page that holds them."""
