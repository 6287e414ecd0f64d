package main

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"
)

const noticesName = "THIRD-PARTY-LICENSES"

// An entry is a file in an archive, or a folder if its path ends in a slash.
type entry struct {
	path    string
	mode    int64 // as for chmod
	owner   int   // both user and group
	content []byte
}

// archives returns one for each binary. It unpacks into a folder of its own name.
func (r *release) archives() (artifacts []artifact) {
	for _, b := range r.binaries {
		name := fmt.Sprintf("%s_%s_%s_%s", program, r.version, b.os, b.arch)
		entries := append([]entry{
			{path: b.executable(), mode: 0o755, content: b.content},
			{path: noticesName, mode: 0o644, content: b.notices},
		}, r.shared...)
		for i := range entries {
			entries[i].path = name + "/" + entries[i].path
		}
		extension, write := ".tar.gz", writeTarGzip
		if b.os == "windows" {
			extension, write = ".zip", writeZip
		}
		artifacts = append(artifacts, artifact{name + extension, func(w io.Writer) error { return write(w, entries, r.time) }})
	}
	return artifacts
}

func writeTar(w io.Writer, entries []entry, modified time.Time) error {
	archive := tar.NewWriter(w)
	for _, e := range entries {
		header := &tar.Header{
			Typeflag: tar.TypeReg, Name: e.path, Mode: e.mode, Uid: e.owner, Gid: e.owner, Size: int64(len(e.content)), ModTime: modified,
		}
		if strings.HasSuffix(e.path, "/") {
			header.Typeflag = tar.TypeDir
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(e.content); err != nil {
			return err
		}
	}
	return archive.Close()
}

func writeTarGzip(w io.Writer, entries []entry, modified time.Time) error {
	compressed := gzip.NewWriter(w)
	if err := writeTar(compressed, entries, modified); err != nil {
		return err
	}
	return compressed.Close()
}

func writeZip(w io.Writer, entries []entry, modified time.Time) error {
	archive := zip.NewWriter(w)
	for _, e := range entries {
		header := &zip.FileHeader{Name: e.path, Method: zip.Deflate, Modified: modified}
		header.SetMode(fs.FileMode(e.mode))
		file, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := file.Write(e.content); err != nil {
			return err
		}
	}
	return archive.Close()
}
