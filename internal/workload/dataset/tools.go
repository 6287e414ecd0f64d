package dataset

import (
	"bytes"
	"slices"
)

// readTools takes tools in the shape of chat, of the Responses API, or as bare functions.
func readTools(tools *value, p *part) error {
	if tools = tools.unpacked(); tools.empty() {
		return nil
	}
	if tools.kind != kindList {
		return tools.mustBe("a list of tools")
	}
	list := listOf()
	for _, tool := range tools.items {
		if tool.kind != kindObject {
			return tool.mustBe("a tool")
		}
		if kind := tool.get("type").word(); tool.get("name") != nil && (kind == "" || kind == "function") {
			function := objectOf(slices.DeleteFunc(slices.Clone(tool.items), func(v value) bool { return v.keyIn("type") })...)
			tool = objectOf(textValue("function").named("type"), function.named("function"))
		}
		list.items = append(list.items, tool)
	}
	p.Tools = list.appendJSON(nil)
	p.traits |= traitNeedsChat
	return nil
}

// namesFunctions tells tools from whatever else a key such as "function" may hold.
func namesFunctions(v *value) bool {
	functions := v.unpacked().all()
	return len(functions) > 0 && functions[0].get("name") != nil && functions[0].get("description", "parameters") != nil
}

// asTools lists functions as BFCL itself sends them, since servers check names and schemas.
func (l *loader) asTools(functions *value) *value {
	if l.firstOf(fieldTools) {
		l.info.note("Tools are read from " + quote(functions.key) + ", with JSON Schema's names for their types, and _ for dots in their names.")
	}
	list := listOf(functions.unpacked().all()...)
	for i := range list.items {
		if name := list.items[i].get("name"); name.is(kindText) {
			name.data = bytes.ReplaceAll(name.data, []byte{'.'}, []byte{'_'})
		}
	}
	renameTypes(&list)
	return &list
}

func renameTypes(v *value) {
	for i := range v.items {
		renameTypes(&v.items[i])
	}
	if !v.keyIn("type") {
		return
	}
	switch v.word() {
	case "dict", "hashmap", "hashtable":
		v.data = []byte("object")
	case "array", "list", "tuple", "arraylist", "queue", "stack":
		v.data = []byte("array")
	case "float", "double":
		v.data = []byte("number")
	case "int", "byte", "short", "long", "bigint":
		v.data = []byte("integer")
	case "bool", "boolean":
		v.data = []byte("boolean")
	case "string", "str", "char", "any":
		v.data = []byte("string")
	}
}
