"""A real host with a scripted local model, for `watchkeeper demo` and the tests."""
