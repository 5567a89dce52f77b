# What `dsh plugin add` activates. The row of `watchkeeper plugin install` has the same id, so it replaces this one.
- insert: [{id: watchkeeper, name: watchkeeper}]
