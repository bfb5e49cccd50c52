"""`headend shape`: every user's rate as an HTB class on a Linux router.

`shares` says what each user should get. `plan`, `tree` and `classifier` turn that into `steps`,
with no I/O. `kernel` speaks netlink, by `encoding` and `decoding`. `shaper` is the loop, and
`process` holds the command's entry points.
"""
