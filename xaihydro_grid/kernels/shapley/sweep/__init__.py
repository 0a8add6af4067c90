"""Exact Shapley values of deep trees against a cell's own background, in one sweep down and up each tree.

The rows that meet a node's condition on the feature that it splits fall into a *small* and a *large* side.
The small side is a short range in that feature's order, and only its rows are touched at the node.

Going `down`, the background's counts on the small side give the counts of both children. Going `up`, the node
joins its children's tables as if every row took the large side, and pays the small side's rows the
difference. A tree is the sum, over its splits, of the small side's conditions times the *step* from the
large side's value to its own, where a side's value is that of the leaf which large sides lead to.

A node's tables are over the sets M of its conditions that a row meets. As in `leaves`, a condition i on the
way to the node gets ``gain[M] - loss[M] - gain[M - i]``. Each *later* player, which is only tested further
down, has a table of its own. A node puts the condition that it splits last, so that it halves the tables.

Where a player is a group of features, the range also holds *strays*, which failed the group's condition at
another of its features. They are passed over.
"""
