"""Beam mechanics of filament networks: `crosslink` them, build a `Structure`, and pass it to any analysis."""
