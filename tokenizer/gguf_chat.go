package tokenizer

import (
	"cmp"
	"strings"

	"tokenmeter/tokenizer/chat"
)

// GGUFChat is what llama-server builds a prompt from.
type GGUFChat struct {
	// Template is Jinja source: the file's or, as in llama-server, ChatML if it
	// has none. It is amended to render as there and to write the BOS and EOS
	// tokens that it would add, so its text is counted with no special tokens added.
	Template string
	// SpecialTokens holds the template's variables bos_token and eos_token.
	SpecialTokens map[string]string
}

const chatMLTemplate = "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}" +
	"{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"

func (f *ggufFile) chat() GGUFChat {
	source, forTools := ggufValue(f, "chat_template", ""), ggufValue(f, "chat_template.tool_use", "")
	if source == "" || source == "chatml" {
		source = cmp.Or(forTools, chatMLTemplate)
	}
	if forTools != "" {
		source = "{% if tools %}" + nestedTemplate(forTools) + "{%+ else %}" + nestedTemplate(source) + "{%+ endif %}"
	}
	// llama-server takes one BOS off the start of the prompt if it is there, and
	// then tokenizes with special tokens. Likewise for EOS at the end.
	if f.addsBOS || f.addsEOS {
		source = "{% set whole_prompt %}" + nestedTemplate(source) + "{%+ endset %}"
		if f.addsBOS {
			source += "{{ bos_token if not whole_prompt.startswith(bos_token) }}"
		}
		source += "{{ whole_prompt }}"
		if f.addsEOS {
			source += "{{ eos_token if not whole_prompt.endswith(eos_token) }}"
		}
	}
	return GGUFChat{
		Template:      chat.LlamaCppDirective + "\n" + source,
		SpecialTokens: map[string]string{"bos_token": f.tokenText(f.bos), "eos_token": f.tokenText(f.eos)},
	}
}

// nestedTemplate keeps the white space of a template that is put between tags:
// it starts a line, whose newline the tag swallows, and loses a final newline.
func nestedTemplate(source string) string {
	return "\n" + strings.TrimSuffix(strings.TrimSuffix(source, "\n"), "\r")
}
