"""The thesis's ways of finding a policy (chapter 2), as parts that any problem can combine.

Everything here values *after-states*: the state once a decision is made, before traffic moves it
on. An action's value is that of the after-state it leads to, less the price of getting there.
"""
