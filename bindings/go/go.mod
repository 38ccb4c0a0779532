module inferna

go 1.24
