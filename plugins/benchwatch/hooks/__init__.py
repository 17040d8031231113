"""Turns Airflow's connections and notifiers into plain values and functions that the steps can use."""
