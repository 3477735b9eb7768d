"""Sends the same random commands to Seawall and to Redis, and compares the replies."""
