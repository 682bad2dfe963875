"""Following objects as they change."""
