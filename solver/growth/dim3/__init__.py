"""Our 3D model: elastic tips carry the load together, and NPFs on the barrier limit branching."""
