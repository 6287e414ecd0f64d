// Package kserve holds the messages of the KServe v2 inference protocol, which
// Triton speaks. They are generated from inference.proto; go generate needs protoc.
package kserve

//go:generate sh -c "protoc --plugin=protoc-gen-go=$(go tool -n -modfile=../../tools/pinned/go.mod protoc-gen-go) --plugin=protoc-gen-go-grpc=$(go tool -n -modfile=../../tools/pinned/go.mod protoc-gen-go-grpc) --go_out=paths=source_relative:. --go-grpc_out=paths=source_relative:. inference.proto"
