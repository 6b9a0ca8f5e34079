"""The combinators as nodes of the IR, whose operators take only scalars.

An operator on rows is split into its independent `parts`. One that treats each column alike becomes a map over the
`columns` of a combinator on scalars. Any other is applied to whole rows, in `rounds`.
"""
