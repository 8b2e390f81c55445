"""Go's html/template: its common actions and functions, and its escaping by context.

parsing.py turns a template's text into a tree, and rendering.py runs that on data. page.py follows
the HTML that has been written so far, and escapes each value for the place where it lands.
"""
