package hub

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"tokenmeter/tokenizer"
	"tokenmeter/tokenizer/chat"
	"tokenmeter/tokenizer/gguf"
)

const originLocal = "local"

// loadLocal tells a GGUF file by its content, since Ollama's have no extension.
func loadLocal(path string) (*Model, error) {
	path, err := findTokenizer(path)
	if err != nil {
		return nil, err
	}
	file, _, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	reader := bufio.NewReader(file)
	if magic, _ := reader.Peek(len(gguf.Magic)); string(magic) == gguf.Magic {
		return loadGGUF(reader, file)
	}
	return loadFromFolder(func(name string) ([]byte, error) {
		if name != tokenizerFile {
			return readFile(filepath.Join(filepath.Dir(path), name), name)
		}
		data, err := readFile(path, name)
		if err != nil {
			return nil, err
		}
		return data, checkContent(filepath.Base(path), data)
	}, originLocal)
}

// findTokenizer returns a file as it is, and for a folder its tokenizer.json
// or else its only GGUF file.
func findTokenizer(path string) (string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return path, err
	}
	usual := filepath.Join(path, tokenizerFile)
	if _, err := os.Stat(usual); !errors.Is(err, fs.ErrNotExist) {
		return usual, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return "", err
	}
	var ggufs []string
	for _, entry := range entries {
		if strings.EqualFold(filepath.Ext(entry.Name()), ".gguf") {
			ggufs = append(ggufs, filepath.Join(path, entry.Name()))
		}
	}
	switch len(ggufs) {
	case 0:
		return "", errors.New("the folder has no tokenizer.json and no GGUF file; transformers writes the former with save_pretrained")
	case 1:
		return ggufs[0], nil
	}
	return "", errors.New("the folder has no tokenizer.json and several GGUF files; name one of them")
}

// loadGGUF reads r, which is a buffer over file.
func loadGGUF(r io.Reader, file *os.File) (*Model, error) {
	loaded, prompt, err := tokenizer.FromGGUF(r)
	if err != nil {
		return nil, err
	}
	headerSize, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, err
	}
	path := file.Name()
	model := &Model{Tokenizer: loaded, Origin: originLocal, files: func() (files, error) { return readHeader(path, headerSize) }}
	model.Template, model.TemplateErr = chat.New(prompt.Template, prompt.SpecialTokens)
	return model, nil
}

func readHeader(path string, size int64) (files, error) {
	file, _, err := openRegular(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	header := make([]byte, size)
	_, err = io.ReadFull(file, header)
	return files{"tokenizer.gguf": header}, err
}
