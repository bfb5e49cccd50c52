"""Reads operators' logs of stays. `reader` takes four steps, and each has a folder.

table      any file, as rows and named columns
columns    what each column holds, and its times as seconds
stays      a start and an end for each stay, from rows or from paired events
checks     wrong rows set aside, open stays ended, and legs joined
"""
