"""Plain steps in a random order of the machines, on diagonal quadratics, at a cost of log K + log R + log M.

Along a coordinate the clients' contractions commute, so the order changes only which pull is applied when. A round is
then one step e <- rho e + shift + noise of a linear recursion. Its moments are known for any M if the clients share
their curvature, and for two machines if they do not. `rounds` has them in floats, and `precise` in balls.
"""
