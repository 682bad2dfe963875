"""Plans that somebody has reviewed: reading one back, and keeping to it."""
