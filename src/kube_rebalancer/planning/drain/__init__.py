"""Empties nodes. The forecast, the command, the operator and its guard all decide here."""
