"""The Lease that every writer holds, and the cooldowns that are stored beside it."""
