"""The tables that ship in the package, and how any link finds its place in them."""
