package surface

import (
	"encoding/json"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/danielgtaylor/huma/v2"
)

// document is the part of OpenAPI that a caller relies on.
type document struct {
	Paths      map[string]map[string]operation
	Components struct{ Schemas map[string]*schema }
}

type operation struct {
	Role       string `json:"x-role"`
	Parameters []struct {
		Name, In string
		Required bool
		Schema   *schema
	}
	RequestBody body
	Responses   map[string]body
}

type body struct {
	Content map[string]struct{ Schema *schema }
}

type schema struct {
	Ref                  string `json:"$ref"`
	Type                 json.RawMessage
	Enum                 []json.RawMessage
	Items                *schema
	Properties           map[string]*schema
	AdditionalProperties json.RawMessage // a schema, or false
	Required             []string
}

// Routes lists the routes in an /openapi.json, with their roles, parameters and JSON fields.
func Routes(t *testing.T, openAPI []byte) (lines []string) {
	t.Helper()
	var d document
	must(t, json.Unmarshal(openAPI, &d))
	for at, methods := range d.Paths {
		for method, op := range methods {
			route := strings.ToUpper(method) + " " + at
			lines = append(lines, route)
			for _, fact := range d.facts(op) {
				lines = append(lines, route+" | "+fact)
			}
		}
	}
	return lines
}

func (d *document) facts(op operation) []string {
	facts := []string{"role " + op.Role}
	for _, p := range op.Parameters {
		if facts = append(facts, d.fields(p.In+" "+p.Name, p.Schema, nil)...); p.Required {
			facts = append(facts, p.In+" "+p.Name+" required")
		}
	}
	for _, content := range op.RequestBody.Content {
		facts = append(facts, d.fields("takes $", content.Schema, nil)...)
		for _, name := range d.resolve(content.Schema).Required {
			facts = append(facts, "takes $."+name+" required")
		}
	}
	for status, response := range op.Responses {
		for _, content := range response.Content {
			if strings.HasPrefix(status, "2") {
				facts = append(facts, d.fields("gives $", content.Schema, nil)...)
			}
		}
	}
	return facts
}

// Output lists the JSON fields of what a command prints.
func Output[T any](t *testing.T, command string) []string {
	t.Helper()
	var d document
	var top schema
	registry := huma.NewMapRegistry("#/", func(of reflect.Type, hint string) string { return of.String() + hint })
	recode(t, registry.Schema(reflect.TypeFor[T](), true, ""), &top)
	recode(t, registry, &d.Components.Schemas)
	return d.fields(command+" | prints $", &top, nil)
}

func recode(t *testing.T, from, to any) {
	t.Helper()
	text, err := json.Marshal(from)
	must(t, err)
	must(t, json.Unmarshal(text, to))
}

func (d *document) resolve(s *schema) *schema {
	if s.Ref == "" {
		return s
	}
	return d.Components.Schemas[path.Base(s.Ref)]
}

// fields names each value by its place and not by its Go type, which may be renamed.
func (d *document) fields(at string, s *schema, within []*schema) (lines []string) {
	if s == nil {
		return nil
	}
	if s = d.resolve(s); slices.Contains(within, s) {
		return []string{at + " object"}
	}
	within = append(slices.Clip(within), s)
	kind, _, _ := strings.Cut(strings.TrimLeft(string(s.Type), `["`), `"`) // "null" comes second
	lines = append(lines, strings.TrimSpace(at+" "+kind))
	for _, value := range s.Enum {
		lines = append(lines, fmt.Sprintf("%s = %s", at, value))
	}
	for name, field := range s.Properties {
		lines = append(lines, d.fields(at+"."+name, field, within)...)
	}
	if values := new(schema); json.Unmarshal(s.AdditionalProperties, values) == nil {
		lines = append(lines, d.fields(at+".*", values, within)...)
	}
	return append(lines, d.fields(at+"[]", s.Items, within)...)
}
