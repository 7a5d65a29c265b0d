-- Format 3. Its states and events hold values that a reader of format 2 rejects, such as the audit outcome `suspicion`.

-- Snapshots have replaced baselines. An old one stays, with what is needed to import its goal's checkpoints, as JSON.
ALTER TABLE baselines ADD COLUMN goal TEXT;
UPDATE baselines SET goal = (
    SELECT json_object(
        'number', coalesce(state ->> '$.goals_set', 0),
        'session', id,
        'undo_ref', state ->> '$.memo.undo',
        'round', state ->> '$.memo.command_round',
        'set_at', state ->> '$.memo.goal_set_at',
        'command_began_at', state ->> '$.memo.command_began_at',
        'saved_at', coalesce(unixepoch(updated, 'subsec'), 0.0)
    )
    FROM sessions WHERE id = session AND json_valid(state)
);
