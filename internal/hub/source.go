package hub

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"tokenmeter/internal/scrub"
)

// Kind says where a tokenizer lives.
type Kind string

// The places that a Source can name.
const (
	Local   Kind = "local"
	Builtin Kind = "builtin"
	Hub     Kind = "hub"
	S3      Kind = "s3"
)

const (
	defaultRevision = "main"
	maxNameBytes    = 96 // the Hub's limit, for the owner and the name each
	maxPrefixBytes  = 900
	maxQuotedBytes  = 200
)

var (
	namePattern     = regexp.MustCompile(`^\w([\w.-]*\w)?$`)
	revisionPattern = regexp.MustCompile(`^\w[\w.+-]{0,99}(/\w[\w.+-]{0,99}){0,7}$`)
	commitPattern   = regexp.MustCompile(`^[0-9a-f]{40}$`)
	bucketPattern   = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{1,253}[A-Za-z0-9]$`)
)

// Source names one tokenizer. Its parts have been checked, so that they are
// safe in a file path and in a URL. Equal sources name the same tokenizer.
type Source struct {
	kind     Kind
	name     string // a path as it was typed, an encoding, a repository or a bucket
	path     string // Local: absolute. S3: the prefix, with no slash at either end
	revision string // Hub
}

// Kind says where the tokenizer lives.
func (s Source) Kind() Kind { return s.kind }

// String returns the source as a user would type it.
func (s Source) String() string {
	switch {
	case s.kind == S3:
		return strings.TrimSuffix("s3://"+s.name+"/"+s.path, "/")
	case s.kind == Hub && s.revision != defaultRevision:
		return s.name + "@" + s.revision
	}
	return s.name
}

// key is the same for every spelling of a source.
func (s Source) key() string {
	if s.kind == Local {
		return string(Local) + " " + s.path
	}
	return string(s.kind) + " " + s.String()
}

// moves reports whether a remote source may come to hold other files.
func (s Source) moves() bool {
	return s.kind == S3 || s.kind == Hub && !commitPattern.MatchString(s.revision)
}

// ParseSource reads what a user typed: an existing folder, tokenizer.json or
// GGUF file; cl100k or o200k; [hf://][OWNER/]NAME[@REVISION]; or
// s3://BUCKET/PREFIX. A missing path is an error, never a name for the Hub.
func ParseSource(text string) (Source, error) {
	if rest, ok := strings.CutPrefix(text, "s3://"); ok {
		return parseS3(rest)
	}
	if rest, ok := strings.CutPrefix(text, "hf://"); ok {
		return parseHub(rest)
	}
	if text == "" || strings.Contains(text, "://") {
		// A URL is not repeated, because it may hold a password.
		return Source{}, errors.New("a tokenizer is named by a path, cl100k, o200k, OWNER/NAME on the Hugging Face Hub, or s3://BUCKET/PREFIX")
	}

	path, err := existingPath(text)
	switch {
	case err == nil:
		return Source{kind: Local, name: text, path: path}, nil
	case looksLikePath(text):
		return Source{}, fmt.Errorf("tokenizer path %s: %w", quote(text), withoutPath(err))
	}
	if source, err := BuiltinSource(text); err == nil {
		return source, nil
	}
	return parseHub(text)
}

// BuiltinSource accepts only the name of an encoding that is in the binary.
func BuiltinSource(name string) (Source, error) {
	encoding := strings.TrimSuffix(name, "_base")
	if encoding != "cl100k" && encoding != "o200k" {
		return Source{}, fmt.Errorf("%s is not a built-in encoding", quote(name))
	}
	return Source{kind: Builtin, name: encoding + "_base"}, nil
}

// ModelSource reads a model name that a server gave. It accepts only OWNER/NAME,
// so that a server cannot make this program read a local path or a bucket.
func ModelSource(modelName string) (Source, error) {
	if !strings.Contains(modelName, "/") || !validRepository(modelName) || looksLikePath(modelName) {
		return Source{}, fmt.Errorf("the model name %s is not a Hugging Face repository (OWNER/NAME)", quote(modelName))
	}
	return Source{kind: Hub, name: modelName, revision: defaultRevision}, nil
}

func parseHub(text string) (Source, error) {
	repository, revision, hasRevision := strings.Cut(text, "@")
	if !validRepository(repository) {
		return Source{}, fmt.Errorf("%s is neither an existing path nor a Hugging Face repository (OWNER/NAME)", quote(text))
	}
	if !hasRevision {
		revision = defaultRevision
	}
	if !revisionPattern.MatchString(revision) || strings.Contains(revision, "..") {
		return Source{}, fmt.Errorf("the revision %s of %s is not a branch, a tag or a commit", quote(revision), repository)
	}
	return Source{kind: Hub, name: repository, revision: revision}, nil
}

// validRepository follows the Hub's rules. "--" stands for the slash in the
// standard cache, so a name that held it could pass for another.
func validRepository(id string) bool {
	for _, part := range strings.SplitN(id, "/", 2) {
		if len(part) > maxNameBytes || !namePattern.MatchString(part) {
			return false
		}
	}
	return !strings.Contains(id, "..") && !strings.Contains(id, "--")
}

func parseS3(text string) (Source, error) {
	bucket, prefix, _ := strings.Cut(text, "/")
	if !bucketPattern.MatchString(bucket) || strings.Contains(bucket, "..") {
		// It is not repeated, because it may be KEY:SECRET@BUCKET.
		return Source{}, errors.New("an S3 source is s3://BUCKET/PREFIX, where BUCKET is 3 or more letters, digits, dots and hyphens")
	}
	prefix = strings.Trim(strings.TrimSuffix("/"+prefix, "/"+tokenizerFile), "/")
	// Some servers resolve dots in a key, which would lead out of the bucket.
	climbs := prefix == "." || prefix != "" && !fs.ValidPath(prefix)
	if climbs || len(prefix) > maxPrefixBytes || scrub.Line(prefix) != prefix {
		return Source{}, fmt.Errorf(`the S3 prefix %s must be printable, at most %d bytes, and have no empty, "." or ".." part`, quote(prefix), maxPrefixBytes)
	}
	return Source{kind: S3, name: bucket, path: prefix}, nil
}

// existingPath expands "~", which a shell leaves alone in --flag=~/x and a
// config file always does.
func existingPath(text string) (string, error) {
	if text == "~" || strings.HasPrefix(filepath.ToSlash(text), "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		text = filepath.Join(home, text[1:])
	}
	if _, err := os.Stat(text); err != nil {
		return "", err
	}
	return filepath.Abs(text)
}

func looksLikePath(text string) bool {
	extension := strings.ToLower(filepath.Ext(text))
	return extension == ".json" || extension == ".gguf" ||
		strings.IndexAny(text, "./~") == 0 || strings.HasSuffix(text, "/") ||
		strings.Contains(text, `\`) || filepath.IsAbs(text)
}

// withoutPath drops the path from an error whose caller names it already.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

func quote(text string) string { return fmt.Sprintf("%q", scrub.Clip(text, maxQuotedBytes)) }
