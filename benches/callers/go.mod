module callers

go 1.24

require inferna v0.0.0

replace inferna => ../../bindings/go
