package config

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"
)

// The limits on a YAML file. The parser keeps each value's whole path, so its memory
// grows with the product of maxTokens, maxDepth and maxKeySize.
const (
	maxFileSize = 1 << 20
	maxTokens   = 50_000
	maxDepth    = 16
	maxKeySize  = 256
	// These two count a value again for each alias that leads to it.
	maxExpandedValues = 200_000
	maxExpandedSize   = 32 << 20
)

// readLimited reads a file of the configuration.
func readLimited(open func(string) (fs.File, error), name string) ([]byte, error) {
	file, err := open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is over %d MiB", filepath.Base(name), maxFileSize>>20)
	}
	return data, err
}

func openPath(path string) (fs.File, error) { return os.Open(path) }

func (v value) failAt(place *token.Token, format string, args ...any) {
	v.line = place.Position.Line
	v.fail(format, args...)
}

// checkTokens refuses a document that is too much for the parser.
func (v value) checkTokens(tokens token.Tokens) {
	if len(tokens) > maxTokens {
		v.failAt(tokens[maxTokens], "the file has over %d keys, values and signs", maxTokens)
		return
	}
	var depth nesting
	var previous, keyStart *token.Token
	for _, next := range tokens {
		if next.Type == token.CommentType {
			continue
		}
		// A key begins with its anchor or tag, if it has one.
		if previous == nil || previous.Position.Line != next.Position.Line || isBlockSign(previous) {
			keyStart = next
		}
		if next.Type == token.MappingValueType && previous != nil && len(previous.Value) > maxKeySize {
			v.failAt(previous, "a key is over %d bytes", maxKeySize)
			return
		}
		if depth.after(next, keyStart) > maxDepth {
			v.failAt(next, "lists and mappings are nested over %d deep", maxDepth)
			return
		}
		previous = next
	}
}

func isBlockSign(t *token.Token) bool {
	return t.Type == token.SequenceEntryType || t.Type == token.MappingKeyType || t.Type == token.MappingValueType
}

// nesting follows how many lists and mappings are open.
type nesting struct {
	// indents has the column of each that is written as a block, and brackets counts the others.
	indents  []int
	brackets int
}

// after takes the next token and returns the depth.
func (n *nesting) after(next, keyStart *token.Token) int {
	switch {
	case next.Type == token.SequenceStartType || next.Type == token.MappingStartType:
		n.brackets++
	case next.Type == token.SequenceEndType || next.Type == token.MappingEndType:
		n.brackets = max(n.brackets-1, 0)
	case isBlockSign(next) && (n.brackets == 0 || next.Type != token.MappingValueType):
		column := next.Position.Column
		if next.Type == token.MappingValueType {
			column = keyStart.Position.Column
		}
		for len(n.indents) > 0 && n.indents[len(n.indents)-1] >= column {
			n.indents = n.indents[:len(n.indents)-1]
		}
		n.indents = append(n.indents, column)
	}
	return len(n.indents) + n.brackets
}

// extent is how large a part of a document is once its aliases are replaced.
type extent struct{ values, size int }

// anchored is what an anchor names.
type anchored struct {
	node ast.Node
	extent
}

// aliasResolver walks a document in order. It finds what each alias stands for, and bounds what they expand to.
type aliasResolver struct {
	root    value
	anchors map[string]anchored
	total   extent
}

// Visit implements ast.Visitor.
func (r *aliasResolver) Visit(node ast.Node) ast.Visitor {
	if node == nil || r.root.doc.err != nil {
		return nil
	}
	switch node := node.(type) {
	case *ast.AnchorNode:
		// The name is known only after the value, so no value can hold itself.
		before := r.total
		ast.Walk(r, node.Value)
		own := extent{r.total.values - before.values, r.total.size - before.size}
		r.anchors[node.Name.GetToken().Value] = anchored{node.Value, own}
		return nil
	case *ast.AliasNode:
		if target, found := r.anchors[node.Value.GetToken().Value]; found {
			r.root.doc.aliases[node] = target.node
			r.add(node, target.extent)
		}
		return nil
	default:
		r.add(node, extent{1, len(node.GetToken().Value)})
		return r
	}
}

func (r *aliasResolver) add(node ast.Node, more extent) {
	r.total.values += more.values
	r.total.size += more.size
	if r.total.values > maxExpandedValues || r.total.size > maxExpandedSize {
		r.root.failAt(node.GetToken(), "aliases expand the file to over %d values or %d MiB", maxExpandedValues, maxExpandedSize>>20)
	}
}
