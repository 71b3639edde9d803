"""Families that are composed of blocks, and run through any method's own text.

A *block* is one hard feature on coordinates of its own: a line, a kink, a wave. A *recipe* names the blocks of a direct
sum, and says how its clients, its noise and its copies are dealt. `menu` lists the recipes for a claim.

No block or recipe knows a method. An *evaluator* makes a family of a recipe: `exact` for quadratics and `kink` for a
shared kink, both at any size and for linear methods, and `stepped` by real steps for all that those cannot take.
"""
