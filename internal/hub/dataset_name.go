package hub

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"regexp"
	"strings"

	"tokenmeter/internal/scrub"
)

const (
	datasetForm = "hf://datasets/OWNER/NAME[@REVISION]/PATH/TO/FILE"
	// parquetRevision is the branch where the Hub keeps its conversion of a dataset.
	parquetRevision = "refs/convert/parquet"
)

// The Hub's own refs hold slashes. In any other revision a slash is written %2F.
var datasetPattern = regexp.MustCompile(`^hf://datasets/([^/@]+/[^/@]+)(?:@(refs/pr/\d+|refs/convert/\w+|[^/]+))?(?:/(.*))?$`)

// A datasetFile has been checked, so that its parts are safe in a path and in a URL.
type datasetFile struct {
	repository Source // named datasets/OWNER/NAME, as in the Hub's URLs
	name       string // empty if only the repository was given
}

func parseDataset(text string) (datasetFile, error) {
	parts := datasetPattern.FindStringSubmatch(text)
	if parts == nil || !validRepository(parts[1]) {
		// It is not repeated, because it may hold a password.
		return datasetFile{}, errors.New("a dataset on the Hugging Face Hub is named " + datasetForm)
	}
	id, revision, name := parts[1], parts[2], strings.TrimSuffix(parts[3], "/")
	if revision == "~parquet" {
		revision = parquetRevision
	}
	if revision != "" {
		unescaped, _ := url.PathUnescape(revision) // an empty one is refused below
		id += "@" + unescaped
	}
	repository, err := parseHub(id)
	if err != nil {
		return datasetFile{}, err
	}
	repository.name = "datasets/" + repository.name
	climbs := name == "." || name != "" && !fs.ValidPath(name) || strings.Contains(name, `\`)
	if climbs || len(name) > maxPrefixBytes || scrub.Line(name) != name {
		return datasetFile{}, fmt.Errorf(`the path %s must be printable, at most %d bytes, and have no backslash and no empty, "." or ".." part`,
			quote(name), maxPrefixBytes)
	}
	return datasetFile{repository, name}, nil
}
