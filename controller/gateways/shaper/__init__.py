"""`headend shape`: every user's rate as an HTB class on a Linux router.

`shares` says what each user should get. `plan`, `tree` and `classifier` turn that into `steps`,
with no I/O. `kernel` reads the devices' `listings` and sends `messages`. `shaper` is the loop.
"""
