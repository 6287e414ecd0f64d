import "./kit.css";

export { Button, CopyButton, Field, IconButton } from "./controls";
export { Icon, type IconName } from "./icon";
export { Badge, Dialog, PageHeader, Panel, Table, type Tone } from "./layout";
export * from "./pager";
export { EmptyState, ErrorState, Loading, Notice } from "./states";
