package manual

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/goccy/go-yaml"

	"github.com/terracefs/terrace/internal/config"
	"github.com/terracefs/terrace/internal/manual"
	"github.com/terracefs/terrace/internal/objectives"
)

func TestBlocksAreSound(t *testing.T) {
	code := sources(t)
	for _, page := range manual.Pages(t) {
		for _, block := range page.Blocks {
			var err error
			switch block.Language {
			case "sh":
				err = checkShell(block.Text)
			case "yaml":
				err = loadYAML(t.TempDir(), block.Text)
			case "json":
				err = json.Unmarshal([]byte(block.Text), new(json.RawMessage))
			case "go":
				err = findExcerpt(code, block.Text)
			case "console": // its commands are run
			case "", "text", "c", "mermaid", "python":
				if regexp.MustCompile(`(?m)^(\$ )?(sudo )?(mds|mover) `).MatchString(block.Text) {
					err = errors.New("commands belong in an sh or a console block, which is run")
				}
			default:
				err = fmt.Errorf("nothing checks the language %s", block.Language)
			}
			if err != nil {
				t.Errorf("%s: %v, in:\n%s", page.Path, err, block.Text)
			}
		}
	}
}

// checkShell has sh read a script, and run none of it.
func checkShell(script string) error {
	if out, err := exec.Command("sh", "-n", "-c", script).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	return nil
}

// loadYAML takes objectives, Prometheus's configuration, or a part of terrace.yaml.
func loadYAML(dir, text string) error {
	var keys map[string]yaml.RawMessage
	if err := yaml.Unmarshal([]byte(text), &keys); err != nil || keys["scrape_configs"] != nil {
		return err
	}
	if strings.HasPrefix(text, "objectives:\n") {
		_, err := objectives.Parse("objectives.yaml", []byte(text))
		return err
	}
	for key, value := range map[string]string{"data": "state", "shares": "{name: ai}", "volumes": "{url: fast, tier: nvme}"} {
		if keys[key] == nil {
			text += key + ": " + value + "\n"
		}
	}
	file := filepath.Join(dir, "terrace.yaml")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		return err
	}
	_, err := config.Load(file)
	return err
}

// findExcerpt fails unless a Go file has an example's lines, and so compiles them. A line "..." stands for any.
func findExcerpt(code map[string]string, example string) error {
	words := strings.Fields(regexp.QuoteMeta(example))
	excerpt := regexp.MustCompile(strings.ReplaceAll(strings.Join(words, `\s+`), `\s+\.\.\.\s+`, `(?s:.*)`))
	for file, text := range code {
		if strings.HasSuffix(file, "_test.go") && excerpt.MatchString(text) {
			return nil
		}
	}
	return errors.New("no test file has this example; put it in one, such as integration/manual/examples_test.go")
}
