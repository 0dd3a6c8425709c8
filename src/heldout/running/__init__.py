"""Laying inputs out, and running an arm on one of them with nobody looking."""
