import { useLayoutEffect, useState } from "preact/hooks";
import { IconButton } from "./kit";
import { readStored, writeStored } from "./storage";

const darkQuery = "screen and (prefers-color-scheme: dark)";
const themes = {
  system: { media: darkQuery, icon: "monitor", next: "light" },
  light: { media: "not all", icon: "sun", next: "dark" },
  dark: { media: "screen", icon: "moon", next: "system" },
} as const;

type Theme = keyof typeof themes;

function storedTheme(): Theme {
  const stored = readStored("theme");
  return stored === "light" || stored === "dark" ? stored : "system";
}

// Switching the dark rules on or off lets the page share one stylesheet with the report, which has no toggle.
const darkRules = [...document.styleSheets]
  .flatMap((sheet) => (sheet.href?.startsWith(location.origin) ? [...sheet.cssRules] : []))
  .filter((rule) => rule instanceof CSSMediaRule)
  .filter((rule) => /prefers-color-scheme: ?dark/.test(rule.media.mediaText));

export function ThemeToggle() {
  const [theme, setTheme] = useState(storedTheme);
  const { media, icon, next } = themes[theme];
  useLayoutEffect(() => {
    for (const rule of darkRules) rule.media.mediaText = media;
  }, [media]);
  const advance = () => {
    setTheme(next);
    writeStored("theme", next);
  };
  return <IconButton icon={icon} label={`Theme: ${theme}. Switch to ${next}`} onClick={advance} />;
}
